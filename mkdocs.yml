# `make docs` builds site/. The home page is README.md, which tools/site_hooks.py adds.
site_name: fairshift
site_description: Classifiers that stay fair across sites
strict: true
use_directory_urls: false # So that the pages also open as plain files.
hooks: [tools/site_hooks.py]
watch: [README.md]

nav:
  - Home: index.md
  - Walkthroughs:
      - A consortium: consortium.md
      - A model-risk analyst: analyst.md
      - An ML engineer: engineer.md
      - A researcher: researcher.md
  - Guides:
      - data.md
      - images.md
      - methods.md
      - centralized.md
      - audit.md
      - python.md
      - deployment.md
      - privacy.md
      - studies.md
      - report.md
  - Reference:
      - features.md
      - settings.md
      - metrics.md
      - limits.md
      - api.md
  - Measured results:
      - accuracy.md
      - budgets.md
      - compas.md
      - benchmark.md
  - Development:
      - extending.md
      - architecture.md
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The theme's fonts come from an outside host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that Git hosts give, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
