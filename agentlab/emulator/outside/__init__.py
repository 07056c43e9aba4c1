# forwarder
