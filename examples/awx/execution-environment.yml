---
# In a clone: make dist && ansible-builder build -f examples/awx/execution-environment.yml -t gpufleet
# For mirrors, add --build-arg for EE_BASE_IMAGE, ROCKY_MIRROR, PIP_INDEX_URL, KUBECTL_MIRROR and HELM_MIRROR.
version: 3
images:
  base_image:
    name: quay.io/rockylinux/rockylinux:9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core~=2.19.0
  ansible_runner:
    package_pip: ansible-runner
  # The collection names its own Python requirements.
  galaxy:
    collections:
      - name: /collection/gpufleet-nvidia-3.1.2.tar.gz
        type: file
  system:
    - git-core
    - openssh-clients
    - sshpass
    - tar
additional_build_files:
  - src: ../../dist/gpufleet-nvidia-3.1.2.tar.gz
    dest: collection
additional_build_steps:
  # Every stage starts from this one, and so has these settings.
  prepend_base:
    - ARG ROCKY_MIRROR
    - ARG PIP_INDEX_URL
    - >-
      RUN set -eu; if [ -n "${ROCKY_MIRROR:-}" ]; then
      sed -i -e 's|^mirrorlist=|#&|' -e "s|^#baseurl=.*contentdir|baseurl=$ROCKY_MIRROR|" /etc/yum.repos.d/rocky*.repo; fi;
      if [ -n "${PIP_INDEX_URL:-}" ]; then { echo '[global]'; echo "index-url = $PIP_INDEX_URL"; } >/etc/pip.conf; fi
  prepend_galaxy:
    - COPY _build/collection /collection
  append_final:
    # kubectl must be within one minor version of the cluster.
    - ARG KUBECTL=v1.34.1
    - ARG HELM=v3.19.0
    - ARG KUBECTL_MIRROR=https://dl.k8s.io
    - ARG HELM_MIRROR=https://get.helm.sh
    - >-
      RUN set -eu; cd "$(mktemp -d)"; arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/');
      for url in $KUBECTL_MIRROR/release/$KUBECTL/bin/linux/$arch/kubectl $HELM_MIRROR/helm-$HELM-linux-$arch.tar.gz;
      do curl -fsSLO $url; echo "$(curl -fsSL $url.sha256)  ${url##*/}" | sha256sum -c; done;
      tar -xzf helm-*.tar.gz --strip-components=1; install kubectl helm /usr/local/bin; rm -r "$PWD"
