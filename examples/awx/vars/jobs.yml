---
# Surveys have no boolean type, so permissions are the words false and true.
questions:
  restart:
    <<: &yes_or_no {type: multiplechoice, choices: ["false", "true"], default: "false", required: true}
    question_name: May container runtimes be restarted?
    variable: gpufleet_allow_restart
  reboot:
    <<: *yes_or_no
    question_name: May nodes be rebooted?
    variable: gpufleet_allow_reboot
  unavailable:
    question_name: How many nodes may be out of service at once?
    variable: gpufleet_max_unavailable
    type: integer
    min: 1
    max: 1000
    default: 1
    required: true
  deadline:
    <<: &optional_text {type: text, default: "", required: false}
    question_name: Start no node after (such as 2027-01-09T05:00:00+01:00)
    variable: node_migration_deadline
  branch:
    <<: *optional_text
    question_name: Driver branch (such as 580; empty stays in the present one)
    variable: host_driver_branch
  query:
    <<: *optional_text
    question_name: Keep only the nodes that match (JMESPath)
    variable: audit_query
  threshold:
    question_name: Lowest severity that fails the job
    variable: audit_fail_on
    type: multiplechoice
    choices: [error, warning, never]
    default: error
    required: true
  updates:
    question_name: Which updates?
    variable: node_patch_updates
    type: multiplechoice
    choices: [all, security]
    default: all
    required: true
  evidence:
    <<: *optional_text
    question_name: Folder for the evidence, which must outlast the job
    variable: node_repair_evidence_dir

# The folder goes with the job's container. The files reach the next job as artifacts.
with_folder: &with_folder {operator_handoff_output_dir: /runner/gpufleet-files}
as_files: {<<: *with_folder, operator_handoff_delivery: files}

job_templates:
  - {playbook: audit, account: gpufleet-audit, sliced: true, survey: [threshold, query]}
  - {playbook: audit_merge, account: null, whole: true, survey: [threshold, query], extra_vars: {audit_merge_count: "{{ slices }}"}}
  - {playbook: site, account: gpufleet-site, sliced: true, survey: [restart, reboot, unavailable]}
  - {playbook: reboot, account: gpufleet-site, sliced: true, survey: [reboot, unavailable, deadline]}
  - {playbook: handoff, account: administrator, survey: [restart, unavailable]}
  - {playbook: handoff, name: handoff as files, account: gpufleet, survey: [restart, unavailable], extra_vars: "{{ as_files }}"}
  - {playbook: render, account: null, whole: true, survey: [], extra_vars: "{{ as_files }}"}
  - {playbook: commit_files, account: null, whole: true, pushes: true, survey: [], extra_vars: {gitops_url: "{{ gitops_url }}"}}
  - {playbook: verify, account: gpufleet-site, survey: []}
  - {playbook: migrate, account: administrator, survey: [restart, reboot, unavailable, deadline], extra_vars: *with_folder}
  - {playbook: rollback, account: gpufleet, survey: [restart, reboot, unavailable, deadline]}
  - {playbook: upgrade, account: gpufleet, survey: &upgrade [restart, reboot, unavailable, deadline, branch], extra_vars: *with_folder}
  # For the operator's driver, where no GitOps controller has the release.
  - {playbook: upgrade, name: upgrade with Helm, account: administrator, survey: *upgrade, extra_vars: *with_folder}
  - {playbook: patch, account: gpufleet, survey: &patch [reboot, unavailable, deadline, updates]}
  - {playbook: repair, account: gpufleet, survey: &repair [restart, reboot, evidence]}
  - {playbook: retire, account: gpufleet, survey: &retire [restart, reboot]}

# Each is a chain. A step with `always` leads on after a failure too, since some host of a large fleet is always down.
workflows:
  - name: review
    survey: [threshold]
    steps:
      - {identifier: audit, template: audit, always: true}
      - {identifier: merge, template: audit_merge}
    schedule: {rrule: "DTSTART:20270104T060000Z RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=MO", answers: {audit_fail_on: error}}

  - name: migration
    survey: [threshold, restart, reboot, unavailable, deadline]
    steps:
      - {identifier: audit, template: audit, always: true}
      - {identifier: merge, template: audit_merge}
      - {identifier: approve, approval: Migrate the canary and then the fleet}
      - {identifier: canary, template: migrate, limit: "{{ canary }}"}
      - {identifier: fleet, template: migrate}

  - name: approved patch
    survey: *patch
    ask_limit: true
    steps:
      - {identifier: check, template: patch, job_type: check, always: true}
      - {identifier: approve, approval: Install these updates and reboot the nodes}
      - {identifier: run, template: patch}
    schedule:
      rrule: DTSTART:20270105T060000Z RRULE:FREQ=MONTHLY;INTERVAL=1;BYSETPOS=1;BYDAY=TU
      answers: {gpufleet_allow_reboot: "true", gpufleet_max_unavailable: 1, node_patch_updates: all}

  - name: approved upgrade
    survey: *upgrade
    ask_limit: true
    steps:
      - {identifier: check, template: upgrade, job_type: check, always: true}
      - {identifier: approve, approval: Upgrade these drivers}
      - {identifier: run, template: upgrade}

  - name: approved upgrade with Helm
    survey: *upgrade
    ask_limit: true
    steps:
      - {identifier: check, template: upgrade with Helm, job_type: check, always: true}
      - {identifier: approve, approval: Change the release and upgrade these drivers}
      - {identifier: run, template: upgrade with Helm}

  - name: approved repair
    survey: *repair
    ask_limit: true
    steps:
      - {identifier: check, template: repair, job_type: check, always: true}
      - {identifier: approve, approval: Drain and repair these nodes}
      - {identifier: run, template: repair}

  - name: approved retirement
    survey: *retire
    ask_limit: true
    steps:
      - {identifier: check, template: retire, job_type: check}
      - {identifier: approve, approval: Retire these nodes}
      - {identifier: run, template: retire}

  - name: handoff to Git
    survey: [restart, unavailable]
    steps:
      - {identifier: handoff, template: handoff as files, always: true}
      - {identifier: commit, template: commit_files}

  - name: render to Git
    survey: []
    steps:
      - {identifier: render, template: render}
      - {identifier: commit, template: commit_files}
