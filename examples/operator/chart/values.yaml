image: widget-operator.local/operator:dev

# Without the webhooks, Widgets are served as v1 only.
webhooks: true

# Who provides their certificate: operator or openshift.
certificateFrom: operator
