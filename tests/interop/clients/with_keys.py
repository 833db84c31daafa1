"""Uses each SDK with whatever keys the environment has, and prints that and all that came back."""

import os
import sys

import anthropic
import boto3
import openai
from botocore.config import Config

url = sys.argv[1]
messages = [{"role": "user", "content": "Hello."}]
print(dict(os.environ))
print(openai.OpenAI(base_url=f"{url}/v1").chat.completions.create(model="m", messages=messages))
print(anthropic.Anthropic(base_url=url).messages.create(model="m", max_tokens=1, messages=messages))
aws = {"endpoint_url": url, "region_name": "eu-west-1", "config": Config(retries={"max_attempts": 0})}
turns = [{"role": "user", "content": [{"text": sys.argv[2]}]}]
print(boto3.client("bedrock-runtime", **aws).converse(modelId="arn:aws:bedrock:eu-west-1::m/a b", messages=turns))
print(boto3.client("s3", **aws).put_object(Bucket="bucket", Key="a b/../c+d", Body=b"content"))
print(boto3.client("s3", **aws).head_object(Bucket="bucket", Key="é", VersionId="a b"))
