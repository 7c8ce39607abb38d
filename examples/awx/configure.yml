---
# Needs collection awx.awx, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment.
- name: Create the job templates, the workflows and their schedules in AWX
  hosts: localhost
  gather_facts: false
  vars_files: [vars/jobs.yml]
  vars:
    # These exist in AWX. Give project_url and image with -e.
    organization: Default
    inventory: GPU fleet
    ssh_credential: GPU fleet SSH
    # By the service account of rbac.yaml whose token they hold.
    cluster_credentials:
      gpufleet-audit: GPU fleet Kubernetes audit
      gpufleet-site: GPU fleet Kubernetes site
      gpufleet: GPU fleet Kubernetes
      # For the playbooks that change a Helm release. Under GitOps the one above is enough.
      administrator: GPU fleet Kubernetes administrator
    # Of the types Source Control and Container Registry. Empty where no login is needed.
    project_credential: ""
    image_credential: ""
    # The repository that gets the files, and a credential of the type "Git deploy key", which the first run creates.
    gitops_url: ""
    gitops_credential: ""
    canary: gpu_canary
    # At most the number of hosts.
    slices: 4
    forks: 50
    approval_seconds: 86400
  tasks:
    - name: Register the execution environment
      awx.awx.execution_environment:
        name: gpufleet
        image: "{{ image }}"
        credential: "{{ image_credential or omit }}"

    - name: Register the project
      awx.awx.project:
        name: gpufleet
        organization: "{{ organization }}"
        scm_type: git
        scm_url: "{{ project_url }}"
        credential: "{{ project_credential or omit }}"
        default_environment: gpufleet

    # AWX gives a Source Control credential to no job.
    - name: Create the type of credential with which a job pushes
      awx.awx.credential_type:
        name: Git deploy key
        kind: cloud
        inputs:
          fields:
            - {id: key, label: SSH private key, type: string, format: ssh_private_key, secret: true, multiline: true}
            - {id: known_hosts, label: The server's lines of known_hosts, type: string, multiline: true}
          required: [key, known_hosts]
        injectors:
          # AWX's templates drop a final newline, without which OpenSSH rejects a key.
          file:
            template.key: !unsafe "{{ key }}\n\n"
            template.known_hosts: !unsafe "{{ known_hosts }}\n\n"
          env:
            GIT_SSH_COMMAND: !unsafe ssh -i {{ tower.filename.key }} -o UserKnownHostsFile={{ tower.filename.known_hosts }} -o BatchMode=yes

    - name: Create the job templates
      awx.awx.job_template:
        name: gpufleet {{ item.name | default(item.playbook) }}
        organization: "{{ organization }}"
        project: gpufleet
        playbook: "{{ item.playbook }}.yml"
        inventory: "{{ inventory }}"
        credentials: "{{ [ssh_credential, cluster_credentials[item.account]] if item.account else for_git }}"
        extra_vars: "{{ item.extra_vars | default({}) }}"
        forks: "{{ forks }}"
        job_slice_count: "{{ slices if item.sliced | default(false) else 1 }}"
        allow_simultaneous: "{{ item.sliced | default(false) }}"
        ask_job_slice_count_on_launch: "{{ item.sliced | default(false) }}"
        ask_job_type_on_launch: true
        # A limit would leave out localhost, or hosts that the files must cover.
        ask_limit_on_launch: "{{ not item.whole | default(false) }}"
        survey_enabled: "{{ item.survey | length > 0 }}"
        survey_spec: "{{ survey if item.survey else omit }}"
      vars:
        for_git: "{{ [gitops_credential] if gitops_credential and item.pushes | default(false) else [] }}"
        survey: &survey
          name: ""
          description: ""
          spec: "{{ item.survey | map('extract', questions) | list }}"
      loop: "{{ job_templates }}"

    - name: Create the workflows
      awx.awx.workflow_job_template:
        name: gpufleet {{ item.name }}
        organization: "{{ organization }}"
        ask_limit_on_launch: "{{ item.ask_limit | default(false) }}"
        survey_enabled: "{{ item.survey | length > 0 }}"
        survey_spec: "{{ survey if item.survey else omit }}"
      vars:
        survey: *survey
      loop: "{{ workflows }}"

    - name: Create their nodes
      awx.awx.workflow_job_template_node:
        workflow_job_template: gpufleet {{ item.0.name }}
        organization: "{{ organization }}"
        identifier: "{{ item.1.identifier }}"
        unified_job_template: "{{ 'gpufleet ' ~ item.1.template if 'template' in item.1 else omit }}"
        approval_node: "{{ {'name': item.1.approval, 'timeout': approval_seconds} if 'approval' in item.1 else omit }}"
        job_type: "{{ item.1.job_type | default(omit) }}"
        limit: "{{ item.1.limit | default(omit) }}"
      loop: "{{ workflows | subelements('steps') }}"

    # In one task, the module would also look for the links on the approval's template, which has none.
    - name: Link each to the next
      awx.awx.workflow_job_template_node:
        workflow_job_template: gpufleet {{ item.0.name }}
        organization: "{{ organization }}"
        identifier: "{{ item.1.identifier }}"
        success_nodes: "{{ [] if item.1.always | default(false) else following }}"
        always_nodes: "{{ following if item.1.always | default(false) else [] }}"
      vars:
        identifiers: "{{ item.0.steps | map(attribute='identifier') | list }}"
        following: "{{ identifiers[identifiers.index(item.1.identifier) + 1:][:1] }}"
      loop: "{{ workflows | subelements('steps') }}"

    - name: Create the schedules
      awx.awx.schedule:
        name: gpufleet {{ item.name }}
        organization: "{{ organization }}"
        unified_job_template: gpufleet {{ item.name }}
        rrule: "{{ item.schedule.rrule }}"
        extra_data: "{{ item.schedule.answers }}"
      loop: "{{ workflows | selectattr('schedule', 'defined') }}"
