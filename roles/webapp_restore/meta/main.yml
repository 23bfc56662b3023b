dependencies:
  - role: webapp_common
