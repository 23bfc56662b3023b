said: "{{ lookup('pipe', 'echo hello') }}"
