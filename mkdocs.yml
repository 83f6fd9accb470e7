site_name: dill_learn
site_description: An incremental learner for data that is too large for one machine, or keeps arriving
strict: true
use_directory_urls: false  # So that the built site also opens from the disk.
exclude_docs: "*.py"

nav:
  - Start:
      - index.md
      - daily-job.md
      - how-it-works.md
  - Learn:
      - guide.md
      - tables.md
      - files.md
      - time.md
      - evaluating.md
      - explaining.md
  - Run:
      - checkpoints.md
      - serving.md
      - clusters.md
      - command-line.md
  - Reference:
      - api.md
      - reference/estimators.md
      - reference/files.md
      - reference/serving.md
      - reference/evaluate.md
      - reference/grid.md
      - reference/baselines.md
      - limits.md
      - benchmarks.md
  - Research:
      - grid.md
      - papers.md
  - Contribute:
      - contributing.md
      - architecture.md
      - format.md

theme:
  name: material
  font: false
  palette: { primary: teal }
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_", "!_request$", "!^get_metadata"]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
