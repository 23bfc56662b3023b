# From the top of the repository: docker build -f examples/operator/Dockerfile -t example-operator .
ARG BASE=rolecall:slim
FROM ${BASE}

COPY watches.yaml ${HOME}/watches.yaml
COPY roles/ ${HOME}/roles/
