- name: Write the settings
  kubernetes.core.k8s:
    template: settings.yaml.j2

# The mistake: this belongs above the task whose template reads it.
- name: Choose the image
  ansible.builtin.set_fact:
    chosen_image: "{{ worker_image }}"
  when: worker_image is defined
