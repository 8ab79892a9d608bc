- id: envbuilder-lock-check
  name: envbuilder lock --check
  description: Fail if the locks are behind the manifest, or were edited. Offline; changes nothing.
  entry: envbuilder lock --check
  language: python
  pass_filenames: false
  always_run: true  # pre-commit lists no deleted files, and a local package's setup.py can be anywhere
