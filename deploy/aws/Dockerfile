# One image for the SageMaker endpoint, SageMaker's training jobs and the Lambda function.
# docs/aws.md gives the build command, whose options SageMaker and Lambda need.
FROM python:3.14-slim

# Add "train" for training jobs. It brings PyTorch, so keep that image apart from the others.
ARG EXTRAS=aws,features
ENV ORT_DISABLE_TELEMETRY=1 NUMBA_CACHE_DIR=/tmp/numba OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1

COPY pyproject.toml README.md LICENSE /source/
COPY streamgenre /source/streamgenre
COPY offline_train /source/offline_train
RUN pip install --no-cache-dir "/source[$EXTRAS]" awslambdaric && rm -r /source
COPY deploy/aws/entrypoint /usr/local/bin/

EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/entrypoint"]
