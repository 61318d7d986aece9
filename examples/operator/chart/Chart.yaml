apiVersion: v2
name: widget-operator
description: A small operator with admission and conversion webhooks
version: 0.2.0
