# Add `rolloutOnConfigChange: never` to see what Ansible does: the pods keep the old title.
- {group: demo.example.com, version: v1, kind: Site, role: site, markUnsafe: true}
