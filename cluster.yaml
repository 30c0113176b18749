# Stepweave on AWS, for Ray's cluster launcher. docs/clusters.md has the steps.
# Replace YOUR-BUCKET and YOUR-AMI, and the region if you wish. This file has not been launched on AWS.
cluster_name: stepweave
max_workers: 8
idle_timeout_minutes: 5

# With no `security_group`, Ray makes one that opens SSH alone, and lets the nodes reach each other.
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs the jobs' drivers and MLflow. Two of its four cores are kept from Ray for them.
    resources: {CPU: 2}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image YOUR-AMI # Ubuntu 22.04 or newer with NVIDIA's driver 580 or newer. Ray's default is too old.
      IamInstanceProfile: &role {Name: stepweave}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot} # delete this line for on-demand workers
      ImageId: *image
      IamInstanceProfile: *role
      BlockDeviceMappings: *disk

# Only the dependencies come from this copy: each job brings the code that submits it.
# The launcher hashes every file below a mount, whatever the filters say, so .venv must not be in one.
file_mounts:
  ~/stepweave/pyproject.toml: pyproject.toml
  ~/stepweave/constraints.txt: constraints.txt
  ~/stepweave/README.md: README.md
  ~/stepweave/platform: platform
  ~/stepweave/models: models
  ~/stepweave/jobs: jobs
  ~/stepweave/search_spaces: search_spaces
  ~/.ray/auth_token: ~/.ray/auth_token
cluster_synced_files: []
rsync_exclude: ["**/__pycache__"]

setup_commands:
  # These run again at every `ray up`, and python3 is then the one in ~/venv.
  - >-
    test -x ~/venv/bin/pip || { python3 -m pip install --quiet --upgrade --target ~/uv uv &&
    ~/uv/bin/uv venv --quiet --seed --allow-existing --python 3.11 ~/venv; }
  - cd ~/stepweave && ~/venv/bin/pip install --quiet --constraint constraints.txt '.[ja,meteor,pretrained,zh]'
  - >-
    grep -qs RAY_AUTH_MODE ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true' >> ~/.bashrc
  # For METEOR. A fresh instance holds apt's locks while it updates itself, and Ubuntu asks about restarts.
  - >-
    for try in $(seq 60); do sudo apt-get update -qq && break; sleep 10; done;
    sudo env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt-get install -qq -y -o DPkg::Lock::Timeout=600 default-jre-headless wordnet-base

head_start_ray_commands:
  - >-
    curl -sf http://127.0.0.1:5000/health ||
    { MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false setsid nohup mlflow server --host 127.0.0.1 --port 5000
    --backend-store-uri sqlite:///$HOME/mlflow.db --artifacts-destination s3://YOUR-BUCKET/artifacts
    < /dev/null > ~/mlflow.log 2>&1 & }
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
