- hosts: localhost
  gather_facts: false
  tasks:
    - name: Call a module that exists only in Python for each item
      double:
        number: "{{ item }}"
      loop: "{{ range(count | int) | list }}"
