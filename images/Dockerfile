# The two base images: build with `--target slim` or `--target full`, from the top of the repository.
# scripts/build-static.sh and scripts/crate-licenses.sh fill dist/, and `make images` does all of it.

# Where the static tools come from. It must be Debian.
ARG TOOLS_BASE=docker.io/library/debian:bookworm-slim
# What the full image stands on. It must have microdnf or apt-get.
ARG FULL_BASE=registry.access.redhat.com/ubi9/ubi-minimal:9.8
# For the labels, which are the Open Container Initiative's, those that Red Hat's certification asks for, and upstream's.
ARG VERSION=unknown
ARG COMMIT=unknown
ARG SOURCE_URL=
ARG SUMMARY="A drop-in ansible-operator that runs roles natively"

FROM ${TOOLS_BASE} AS tools
COPY images/lay-out.sh images/busybox-programs.txt /setup/
RUN /setup/lay-out.sh
COPY LICENSE /layout/common/licenses/rolecall.txt
COPY dist/crate-licenses.txt /layout/common/licenses/rust-crates.txt

FROM scratch AS slim
ARG TARGETARCH
COPY --from=tools /layout/slim/ /
COPY --from=tools /layout/common/ /
COPY dist/ansible-operator-linux-${TARGETARCH} /usr/local/bin/ansible-operator
ENV HOME=/opt/ansible USER_NAME=ansible USER_UID=1001 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY images/add-user.sh /tmp/
RUN /tmp/add-user.sh && rm /tmp/add-user.sh && chmod 1777 /tmp
ARG VERSION
ARG COMMIT
ARG SOURCE_URL
ARG SUMMARY
LABEL org.opencontainers.image.title=rolecall-slim org.opencontainers.image.description="${SUMMARY}" \
    org.opencontainers.image.version="${VERSION}" org.opencontainers.image.revision="${COMMIT}" \
    org.opencontainers.image.source="${SOURCE_URL}" org.opencontainers.image.licenses=Apache-2.0 \
    name=rolecall-slim vendor=Rolecall maintainer=Rolecall version="${VERSION}" release=1 url="${SOURCE_URL}" \
    summary="${SUMMARY}" description="${SUMMARY}" io.k8s.display-name=rolecall-slim io.k8s.description="${SUMMARY}" \
    git_commit="${COMMIT}"
WORKDIR ${HOME}
USER ${USER_UID}
ENTRYPOINT ["/tini", "--", "/usr/local/bin/ansible-operator", "run", "--watches-file=./watches.yaml"]

FROM ${FULL_BASE} AS full
ARG TARGETARCH
COPY images/install-packages.sh images/requirements.txt images/add-user.sh /tmp/setup/
RUN /tmp/setup/install-packages.sh
COPY --from=tools /layout/common/ /
COPY dist/ansible-operator-linux-${TARGETARCH} /usr/local/bin/ansible-operator
ENV HOME=/opt/ansible USER_NAME=ansible USER_UID=1001
RUN /tmp/setup/add-user.sh && rm -r /tmp/setup
ARG VERSION
ARG COMMIT
ARG SOURCE_URL
ARG SUMMARY
LABEL org.opencontainers.image.title=rolecall-full org.opencontainers.image.description="${SUMMARY}" \
    org.opencontainers.image.version="${VERSION}" org.opencontainers.image.revision="${COMMIT}" \
    org.opencontainers.image.source="${SOURCE_URL}" org.opencontainers.image.licenses=Apache-2.0 \
    name=rolecall-full vendor=Rolecall maintainer=Rolecall version="${VERSION}" release=1 url="${SOURCE_URL}" \
    summary="${SUMMARY}" description="${SUMMARY}" io.k8s.display-name=rolecall-full io.k8s.description="${SUMMARY}" \
    git_commit="${COMMIT}"
WORKDIR ${HOME}
USER ${USER_UID}
ENTRYPOINT ["/tini", "--", "/usr/local/bin/ansible-operator", "run", "--watches-file=./watches.yaml"]
