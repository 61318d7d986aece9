apiVersion: v2
name: doorman
version: 0.1.0
description: A validating webhook whose certificate is generated at every upgrade
