# Optional: extends the guards to the pods that kube-scheduler still preempts for, where you control its flags.
# This is a file for its --config flag, not an object to apply.
# See docs/enforcement.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  # Replace DECIDE_CLUSTER_IP: a scheduler on the host network cannot resolve a Service's name.
  - urlPrefix: https://DECIDE_CLUSTER_IP/kube-scheduler
    preemptVerb: preempt
    # Victims are sent as UIDs instead of whole pods.
    nodeCacheCapable: true
    # While the sidecar is down the scheduler preempts unguarded, so system pods never depend on podrank.
    ignorable: true
    # No other pod is scheduled while the scheduler waits.
    httpTimeout: 1s
    enableHTTPS: true
    tlsConfig:
      serverName: podrank-decide.podrank-system.svc
      # Without a CA, kube-scheduler would accept any certificate.
      caFile: /etc/kubernetes/podrank/ca.crt
      certFile: /etc/kubernetes/podrank/tls.crt
      keyFile: /etc/kubernetes/podrank/tls.key
