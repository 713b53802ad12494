FROM python:3.10
RUN pip install torch "torch_xla[tpu]"
RUN export PJRT_DEVICE=TPU
COPY train.py /app/train.py
ENTRYPOINT ["python", "/app/train.py"]
