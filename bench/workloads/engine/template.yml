- hosts: localhost
  gather_facts: false
  vars:
    registry: example.com
    image: "{{ registry }}/app:{{ version | default('1') }}"
    labels: {app: "app-{{ item }}", tier: web}
  tasks:
    - name: Render and parse a manifest for each item
      ansible.builtin.set_fact:
        manifest: "{{ lookup('ansible.builtin.template', 'pod.yaml.j2') | from_yaml }}"
      loop: "{{ range(count | int) | list }}"
