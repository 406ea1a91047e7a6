"""`backline up`: its processes, ports, health check and HTTP middleware."""
