# Each object runs one of these roles: that of the version it was written in.
- {group: demo.example.com, version: v1, kind: Greeter, role: greeter_v1, markUnsafe: true}
- {group: demo.example.com, version: v2, kind: Greeter, role: greeter_v2, markUnsafe: true}
