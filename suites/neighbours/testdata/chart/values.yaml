image: tenterhook.local/webhook:dev
port: 9443
hostNetwork: false
# A label of the pods, which the Service selects.
track: stable

# These break the release when they are set.
serviceTrack: ""
targetPort: 0
certificateHost: ""
