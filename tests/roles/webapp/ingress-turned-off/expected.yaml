deleted:
  - Ingress default/shop
