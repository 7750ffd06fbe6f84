site_name: bnpecon
site_description: Nonparametric econometrics, Bayesian and classical
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/run_examples.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocs-jupyter: {execute: true, allow_errors: false, include: ["*.ipynb"], cache: false}
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            inherited_members: [fit, verify]
markdown_extensions:
  - tables
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
extra_css: [style.css]
extra_javascript:
  - https://cdnjs.cloudflare.com/ajax/libs/mathjax/3.2.2/es5/tex-mml-chtml.js
nav:
  - Which estimator?: index.md
  - Classical:
      - Densities: densities.md
      - Kernel regression: kernel-regression.md
      - Series and splines: series-and-splines.md
      - Semiparametric models: semiparametric.md
  - Bayesian:
      - Mixtures: mixtures.md
      - Smooth regression: smooth-regression.md
      - Checking fits: checking-bayesian-fits.md
  - Any fit:
      - Formulas and data: input.md
      - Survey data: survey-data.md
      - Predictions, effects and gaps: verbs.md
      - Quantiles and inequality: inequality.md
      - Comparing models: comparing-models.md
      - What a result holds: results.md
      - Large data: large-data.md
  - Notebooks:
      - The paper: notebooks/paper.ipynb
      - The lecture's methods: notebooks/lecture.ipynb
      - A Bayesian workflow: notebooks/bayesian-workflow.ipynb
  - Reference:
      - From Stata, R and statsmodels: coming-from.md
      - API: api.md
      - Speed: speed.md
      - Speed of every estimator: speed-matrix.md
      - Coverage of intervals: coverage.md
      - Contributing: contributing.md
