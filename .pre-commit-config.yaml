# Uses the tools in .venv, so that a commit is checked by the same versions as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
