- ansible.builtin.set_fact: {title: "app-{{ item }}"}
- ansible.builtin.set_fact: {labels: "{{ {'app': title} | combine({'tier': 'web'}) }}"}
- ansible.builtin.assert: {that: labels.app == title, quiet: true}
- ansible.builtin.set_fact: {digest: "{{ labels | to_json | hash('sha256') }}"}
- ansible.builtin.fail: {msg: never}
  when: digest | length != 64
- ansible.builtin.set_fact: {encoded: "{{ title | b64encode }}"}
  register: outcome
- ansible.builtin.assert: {that: outcome is not changed, quiet: true}
- ansible.builtin.set_fact: {short: "{{ title | regex_replace('^app-', '') }}"}
- ansible.builtin.set_fact: {keys: "{{ labels | dict2items | map(attribute='key') | list }}"}
- ansible.builtin.assert: {that: "'tier' in keys", quiet: true}
