- id: switchback-check
  name: switchback check
  description: Stops new breaches of layers, new cycles, debt over budget and secrets. It needs switchback on the path.
  # Status 3 asks for a review, as a new dependency does, and a commit is how it gets one.
  # Before the first commit there is no base, and all debt is new.
  entry: sh -c 'base=--base=HEAD; git rev-parse -q --verify HEAD >/dev/null || base=--all; switchback check $base "$@" || [ $? = 3 ]' --
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
