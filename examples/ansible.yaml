# Applies the config directory nodes/HOSTNAME to each host, one host at a time. Stops at the first
# host that refuses it or rolls it back. Keelson must already be installed.
- hosts: all
  become: true
  serial: 1
  gather_facts: false
  tasks:
    - name: Make a private directory
      ansible.builtin.tempfile: {state: directory}
      register: upload
      changed_when: false

    - block:
        - name: Upload the config
          ansible.builtin.copy: {src: "nodes/{{ inventory_hostname }}/", dest: "{{ upload.path }}/", mode: "0600"}
          changed_when: false

        - name: Apply it
          ansible.builtin.command: {argv: [keelson, apply, -f, "{{ upload.path }}", -o, json]}
          register: result
          changed_when: "'OUTCOME_APPLIED' in result.stdout"
      always:
        - name: Remove the upload
          ansible.builtin.file: {path: "{{ upload.path }}", state: absent}
          changed_when: false
