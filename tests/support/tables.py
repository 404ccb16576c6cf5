"""Small made-up tables."""

import numpy as np
import pandas as pd

ROLES = {"label": "hired", "positive": "yes", "sensitive": "sex"}
ROLE_FLAGS = ["--label", "hired", "--positive", "yes", "--sensitive", "sex"]
QUICK = {"engine": "stacked", "rounds": 3, "local_steps": 2, "batch_size": 16}
PLAIN_MODEL = {"bins": 0, "server_optimizer": "average"}


def applicants(rows=600, seed=0, groups=("f", "m")):
    """`years` stands in for sex, so a plain model of `hired` is unfair. `city` gives sites."""
    random = np.random.default_rng(seed)
    group = random.integers(len(groups), size=rows)
    skill = random.normal(size=rows)
    years = 10 + 4 * (group % 2) + 2 * random.normal(size=rows)
    degree = random.choice(["none", "college", "master"], rows)
    logit = 2 * skill + 0.5 * (years - 12) + (degree == "master") - 0.3
    return pd.DataFrame(
        {
            "skill": skill.round(3),
            "years": years.round(1),
            "degree": degree,
            "sex": np.array(groups)[group],
            "city": random.choice(["Bergen", "Oslo", "Tromso"], rows, p=[0.3, 0.5, 0.2]),
            "hired": np.where(random.logistic(size=rows) < logit, "yes", "no"),
        }
    )


def site_files(folder, rows=90):
    """Three sites' tables, each with its own draw."""
    files = [folder / f"{site}.csv" for site in ("bergen", "oslo", "tromso")]
    for seed, file in enumerate(files):
        applicants(rows + 20 * seed, seed).drop(columns="city").to_csv(file, index=False)
    return files
