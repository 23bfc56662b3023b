- hosts: localhost
  gather_facts: false
  tasks:
    - name: Set a fact for each item
      ansible.builtin.set_fact:
        last: "item {{ item }}"
      loop: "{{ range(count | int) | list }}"
      when: item >= 0
