---
# Follows handoff or render in a workflow. It never forces a push, so other people's commits on the branch stay.
- name: Commit the published files to a branch
  hosts: localhost
  gather_facts: false
  vars:
    # Give gitops_url too.
    gitops_base: main
    gitops_branch: gpufleet
    gitops_path: "{{ published.path }}"
    gitops_author: gpufleet
    gitops_email: gpufleet@localhost
    ansible_become: false
    published: "{{ gpufleet_files_json | from_json }}"
    folder: "{{ clone.path }}/{{ gitops_path }}"
  tasks:
    - name: Stop without files
      ansible.builtin.fail:
        msg: "{{ published.error if gpufleet_files_json is defined else 'No earlier job has published files.' }}"
      when: gpufleet_files_json is undefined or published.files is none

    - name: Stop without a place for them
      ansible.builtin.fail:
        msg: Set operator_handoff_gitops_path for the job that writes the files, or gitops_path for this one.
      when: not gitops_path

    - name: Make a folder for the clone
      ansible.builtin.tempfile:
        state: directory
      register: clone
      changed_when: false

    - name: Clone, write, commit and push
      module_defaults:
        ansible.builtin.command:
          chdir: "{{ clone.path }}"
          expand_argument_vars: false
      environment:
        GIT_TERMINAL_PROMPT: "0"
        GIT_AUTHOR_NAME: "{{ gitops_author }}"
        GIT_AUTHOR_EMAIL: "{{ gitops_email }}"
        GIT_COMMITTER_NAME: "{{ gitops_author }}"
        GIT_COMMITTER_EMAIL: "{{ gitops_email }}"
      block:
        - name: Look for the branch
          ansible.builtin.command:
            argv: [git, ls-remote, --, "{{ gitops_url }}", "refs/heads/{{ gitops_branch }}"]
          register: found
          changed_when: false

        - name: Clone it, or the one that it starts from
          ansible.builtin.command:
            argv: [git, clone, --depth=1, "--branch={{ gitops_branch if found.stdout else gitops_base }}", --, "{{ gitops_url }}", .]
          changed_when: false

        - name: Make the folders
          ansible.builtin.file:
            path: "{{ folder }}/{{ item }}"
            state: directory
            mode: "0755"
          loop: "{{ published.files | map('dirname') | unique }}"
          changed_when: false

        - name: Write the files
          ansible.builtin.copy:
            dest: "{{ folder }}/{{ item }}"
            content: "{{ published.files[item] }}"
            mode: "0644"
          loop: "{{ published.files | dict2items | rejectattr('value', 'none') | map(attribute='key') }}"
          changed_when: false
          diff: false

        - name: Remove those that are no longer wanted
          ansible.builtin.file:
            path: "{{ folder }}/{{ item }}"
            state: absent
          loop: "{{ published.files | dict2items | selectattr('value', 'none') | map(attribute='key') }}"
          changed_when: false

        - name: Stage them
          ansible.builtin.command:
            argv: [git, add, --all, --verbose]
          register: staged
          changed_when: false

        - name: Commit
          ansible.builtin.command:
            argv: [git, commit, --message=Update the files of the GPU stack]
          when: staged.stdout | length > 0
          changed_when: false

        - name: Push
          ansible.builtin.command:
            argv: [git, push, origin, "HEAD:refs/heads/{{ gitops_branch }}"]
          when: staged.stdout | length > 0
          changed_when: true
      always:
        - name: Remove the clone
          ansible.builtin.file:
            path: "{{ clone.path }}"
            state: absent
          changed_when: false
