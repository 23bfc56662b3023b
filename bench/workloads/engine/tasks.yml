# Each item is an include of ten small tasks.
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.include_tasks: ten_tasks.yml
      loop: "{{ range(count | int) | list }}"
