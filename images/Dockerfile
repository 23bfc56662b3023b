# The two base images: build with `--target slim` or `--target full`, from the top of the repository.
# scripts/build-static.sh puts the binary into dist/, and `make images` does all of it.

# Where the static tools come from. It must be Debian.
ARG TOOLS_BASE=debian:bookworm-slim
# What the full image stands on. It must have microdnf or apt-get.
ARG FULL_BASE=redhat/ubi9-minimal:9.8

FROM ${TOOLS_BASE} AS tools
COPY images/lay-out.sh /
RUN /lay-out.sh

FROM scratch AS slim
ARG TARGETARCH
COPY --from=tools /layout/slim/ /
COPY --from=tools /layout/common/ /
COPY dist/ansible-operator-linux-${TARGETARCH} /usr/local/bin/ansible-operator
ENV HOME=/opt/ansible USER_NAME=ansible USER_UID=1001 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY images/add-user.sh /tmp/
RUN /tmp/add-user.sh && rm /tmp/add-user.sh && chmod 1777 /tmp
WORKDIR ${HOME}
USER ${USER_UID}
ENTRYPOINT ["/tini", "--", "/usr/local/bin/ansible-operator", "run", "--watches-file=./watches.yaml"]

FROM ${FULL_BASE} AS full
ARG TARGETARCH
COPY images/install-python.sh images/requirements.txt images/add-user.sh /tmp/setup/
RUN /tmp/setup/install-python.sh
COPY --from=tools /layout/common/ /
COPY dist/ansible-operator-linux-${TARGETARCH} /usr/local/bin/ansible-operator
ENV HOME=/opt/ansible USER_NAME=ansible USER_UID=1001
RUN /tmp/setup/add-user.sh && rm -r /tmp/setup
WORKDIR ${HOME}
USER ${USER_UID}
ENTRYPOINT ["/tini", "--", "/usr/local/bin/ansible-operator", "run", "--watches-file=./watches.yaml"]
