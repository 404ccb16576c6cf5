"""The presets' schemas. Their rows are public, so these could be read from them."""


def _words(text: str) -> list[str]:
    return text.split()


def _phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split(";")]


ADULT: dict[str, object] = {
    "numbers": {
        "age": [17, 90],
        "education-num": [1, 16],
        "capital-gain": [0, 30_000],
        "capital-loss": [0, 3_000],
        "hours-per-week": [1, 99],
    },
    "categories": {
        "workclass": _words(
            """? Federal-gov Local-gov Never-worked Private Self-emp-inc Self-emp-not-inc State-gov
            Without-pay"""
        ),
        "education": _words(
            """Preschool 1st-4th 5th-6th 7th-8th 9th 10th 11th 12th HS-grad Some-college Assoc-voc
            Assoc-acdm Bachelors Masters Prof-school Doctorate"""
        ),
        "marital-status": _words(
            """Divorced Married-AF-spouse Married-civ-spouse Married-spouse-absent Never-married
            Separated Widowed"""
        ),
        "occupation": _words(
            """? Adm-clerical Armed-Forces Craft-repair Exec-managerial Farming-fishing
            Handlers-cleaners Machine-op-inspct Other-service Priv-house-serv Prof-specialty
            Protective-serv Sales Tech-support Transport-moving"""
        ),
        "relationship": _words("Husband Not-in-family Other-relative Own-child Unmarried Wife"),
        "race": _words("Amer-Indian-Eskimo Asian-Pac-Islander Black Other White"),
        "sex": _words("Female Male"),
        "native-country": _words(
            """? Cambodia Canada China Columbia Cuba Dominican-Republic Ecuador El-Salvador England
            France Germany Greece Guatemala Haiti Holand-Netherlands Honduras Hong Hungary India
            Iran Ireland Italy Jamaica Japan Laos Mexico Nicaragua Outlying-US(Guam-USVI-etc) Peru
            Philippines Poland Portugal Puerto-Rico Scotland South Taiwan Thailand Trinadad&Tobago
            United-States Vietnam Yugoslavia"""
        ),
        "income": _words("<=50K >50K"),
    },
}
COMPAS: dict[str, object] = {
    "numbers": {
        "age": [18, 80],
        "juv_fel_count": [0, 3],
        "juv_misd_count": [0, 3],
        "juv_other_count": [0, 3],
        "priors_count": [0, 30],
    },
    "categories": {
        "sex": _words("Female Male"),
        "age_cat": _phrases("Less than 25; 25 - 45; Greater than 45"),
        "race": _phrases("Caucasian; Not Caucasian"),
        "c_charge_degree": _words("F M"),
        "c_charge_desc": _phrases(
            """Battery; arrest case no charge; Possession of Cocaine; Grand Theft in the 3rd Degree;
            Driving While License Revoked; Driving Under The Influence; Felony Driving While Lic
            Suspd; Pos Cannabis W/Intent Sel/Del; Felony Battery (Dom Strang); Grand Theft (Motor
            Vehicle)"""
        ),
        "two_year_recid": _words("0 1"),
    },
}
SCHEMAS = {"adult": ADULT, "compas": COMPAS}
