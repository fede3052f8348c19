site_name: shiftkit
site_dir: out/site
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/costa/src, packages/qisk/src, packages/camit/src]
          options:
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options: { warn_missing_types: false }
extra_css: [site.css]
nav:
  - Start: index.md
  - costa:
      - costa-classify.md
      - costa-cameras.md
      - costa-paper.md
      - costa-reproduction.md
      - costa-measurements.md
      - costa-api.md
  - qisk:
      - qisk-classifier.md
      - qisk-rules.md
      - qisk-paper.md
      - qisk-measurements.md
      - qisk-api.md
  - camit:
      - camit.md
      - camit-photos.md
      - camit-filter.md
      - camit-labels.md
      - camit-deploy.md
      - camit-training.md
      - camit-generate.md
      - camit-paper.md
      - camit-measurements.md
      - camit-api.md
  - All three:
      - review.md
      - files.md
      - images.md
      - reference.md
      - architecture.md
      - development.md
