# A patch for the volcano-scheduler Deployment. Its extender has no setting for a CA, so podrank's goes
# where Go looks for trusted roots. See docs/enforcement.md.
spec:
  template:
    spec:
      containers:
        - name: volcano-scheduler
          env:
            - {name: SSL_CERT_DIR, value: /etc/podrank/ca}
          volumeMounts:
            - {name: podrank-ca, mountPath: /etc/podrank/ca, readOnly: true}
      volumes:
        - name: podrank-ca
          configMap: {name: podrank-ca}
