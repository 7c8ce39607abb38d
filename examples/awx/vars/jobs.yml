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

job_templates:
  - {playbook: audit, account: gpufleet-audit, sliced: true, survey: [threshold, query]}
  - {playbook: audit_merge, account: null, survey: [threshold, query], extra_vars: {audit_merge_count: "{{ slices }}"}}
  - {playbook: site, account: gpufleet-site, sliced: true, survey: [restart, reboot, unavailable]}
  - {playbook: reboot, account: gpufleet-site, sliced: true, survey: [reboot, unavailable, deadline]}
  - {playbook: handoff, account: administrator, survey: [restart, unavailable]}
  - {playbook: render, account: null, survey: []}
  - {playbook: verify, account: gpufleet-site, survey: []}
  - {playbook: migrate, account: administrator, survey: [restart, reboot, unavailable, deadline]}
  - {playbook: rollback, account: gpufleet, survey: [restart, reboot, unavailable, deadline]}
  - {playbook: upgrade, account: gpufleet, survey: [restart, reboot, unavailable, deadline, branch]}

workflow_survey: [threshold, restart, reboot, unavailable, deadline]
workflow_nodes:
  - identifier: audit
    unified_job_template: gpufleet audit
    always_nodes: [merge]
  - identifier: merge
    unified_job_template: gpufleet audit_merge
    success_nodes: [approve]
  - identifier: approve
    approval_node: {name: Migrate the canary and then the fleet, timeout: 86400}
    success_nodes: [canary]
  - identifier: canary
    unified_job_template: gpufleet migrate
    limit: "{{ canary }}"
    success_nodes: [fleet]
  - identifier: fleet
    unified_job_template: gpufleet migrate
