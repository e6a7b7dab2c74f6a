name: switchback
description: Judges a pull request, or heals a red branch, in a sandbox that has no network and no secrets.

inputs:
  command:
    description: "`verify` or `heal`."
    required: true
  args:
    description: More options for the command, separated by spaces.
    default: ""
  base:
    description: For `verify`, the revision to compare with. By default it is what the pull request is merged into.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  waivers:
    description: For `verify`, whether maintainers can waive a finding with a comment or a review on the pull request.
    default: "true"
  publish:
    description: For `heal`, whether to push and open the pull request or issue. Never done for a fork.
    default: "false"
  token:
    description: For reading waivers, it needs to read pull requests. For publishing, it needs to write contents, pull requests and issues.
    default: ${{ github.token }}

outputs:
  status:
    description: The command's exit status.
    value: ${{ steps.run.outputs.status }}
  result:
    description: The path of the command's JSON.
    value: ${{ steps.run.outputs.result }}

runs:
  using: composite
  steps:
    - name: Install switchback, unless it is on the path
      shell: bash
      run: |
        command -v switchback && exit
        "$GITHUB_ACTION_PATH/scripts/install" "$GITHUB_SERVER_URL/$REPOSITORY/releases" "$REF" "$RUNNER_TEMP/switchback"
        echo "$RUNNER_TEMP/switchback/bin" >>"$GITHUB_PATH"
      env:
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
    - name: Allow the user namespaces that the sandbox needs
      if: runner.environment == 'github-hosted'
      shell: bash
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
    # A step of its own, so that the token is not in the environment of any process that leads to the tests.
    - name: Read the maintainers' waivers
      id: waivers
      if: inputs.command == 'verify' && inputs.waivers == 'true' && github.event.pull_request.number
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/waivers"'
      env:
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        WAIVERS: ${{ steps.waivers.outputs.file }}
        PUBLISH: ${{ inputs.publish }}
        TOKEN: ${{ inputs.command == 'heal' && inputs.publish == 'true' && inputs.token || '' }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name || github.event.workflow_run.head_repository.full_name }}
