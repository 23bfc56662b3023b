# Add `taskOrder: file` to see what Ansible does: it ignores the object's image.
- {group: demo.example.com, version: v1, kind: Worker, role: worker, markUnsafe: true}
