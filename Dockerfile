ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
RUN python -m venv /opt/podrank
# Dependencies first, so that a change to the code does not fetch them again.
COPY requirements.lock ./
RUN /opt/podrank/bin/pip install --no-cache-dir --no-deps --only-binary :all: --requirement requirements.lock
COPY pyproject.toml README.md ./
COPY certs certs
COPY webhook webhook
RUN /opt/podrank/bin/pip install --no-cache-dir --no-deps . && /opt/podrank/bin/pip check
RUN /opt/podrank/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/podrank /opt/podrank
ENV PATH=/opt/podrank/bin:$PATH
# numpy would otherwise start an idle thread for each core of the node.
ENV OPENBLAS_NUM_THREADS=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/opt/podrank/bin/podrank"]
CMD ["--help"]
