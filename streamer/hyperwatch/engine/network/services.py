"""What a flow's service is for, by the protocol that the sensor saw or else by its port."""

from functools import lru_cache

from hyperwatch_models.network.state import Role

_SERVICES = {
    Role.SHELL: {
        "ftp": [21],
        "ssh": [22, 2222],
        "telnet": [23, 2323],
        "rdp": [3389],
        "rfb": [5900, 5901],
        "winrm": [5985, 5986],
    },
    Role.ACCOUNT: {
        "smb": [139, 445],
        "dce_rpc": [135],
        "krb": [88],
        "ldap": [389, 636],
        "smtp": [25, 465, 587],
        "pop3": [110, 995],
        "imap": [143, 993],
        "mssql": [1433],
        "oracle": [1521],
        "mysql": [3306],
        "postgresql": [5432],
        "redis": [6379],
        "mongodb": [27017],
    },
    Role.UPKEEP: {
        "dns": [53, 137, 138, 853, 5353, 5355],
        "dhcp": [67, 68, 546, 547],
        "ntp": [123],
        "snmp": [161, 162],
        "syslog": [514],
        "ssdp": [1900],
        "stun": [3478],
    },
}
_BY_NAME = {name: role for role, ports in _SERVICES.items() for name in ports}
_BY_PORT = {
    str(port): role for role, named in _SERVICES.items() for each in named.values() for port in each
}


@lru_cache(1 << 16)
def role_of(transport: str | None, port: str | None, protocol: str | None) -> Role:
    """A port counts only where nothing, or only TLS, was recognised: HTTP on port 123 is no NTP."""
    if transport and "icmp" in transport:
        return Role.UPKEEP
    names = [name for name in (protocol or "").split(",") if name not in ("", "ssl", "tls")]
    known = [_BY_NAME[name] for name in names if name in _BY_NAME]
    if known or "http" in names:
        return min(known, default=Role.OTHER)
    return _BY_PORT.get(port or "", Role.OTHER)
