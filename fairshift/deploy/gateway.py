"""The nginx in front of the SuperLink.

Flower serves sites, and anyone who wants to submit an app, on one port, and authenticates only
the sites. The gateway passes on the sites' calls and nothing else.
"""

from string import Template

from fairshift.deploy.layout import AUTHORITY, CERTIFICATE, LOOPBACK, SERVER_KEY
from fairshift.deploy.services import Wiring

_CONFIG = Template(r"""daemon off;
# Used only if root starts it.
user nobody $group;
pid gateway.pid;
error_log stderr;
events {}

http {
    access_log off;
    server_tokens off;
    client_body_temp_path gateway;
    proxy_temp_path gateway;
    fastcgi_temp_path gateway;
    scgi_temp_path gateway;
    uwsgi_temp_path gateway;
    # Docker's name server, asked only if the SuperLink has a name. A restart can move it.
    resolver 127.0.0.11 valid=10s ipv6=off;

    server {
        listen $listen ssl;
        ssl_protocols TLSv1.3;
        ssl_certificate $certificate;
        ssl_certificate_key $key;
        client_max_body_size 64m;
        proxy_http_version 1.1;
        proxy_buffering off;
        proxy_request_buffering off;
        proxy_ssl_protocols TLSv1.3;
        proxy_ssl_verify on;
        proxy_ssl_trusted_certificate $authority;
        proxy_ssl_name localhost;

        # The SuperLink refuses the receipt for a message of a run that has just stopped. A
        # SuperNode that sees this keeps its reply, and stays one reply behind from then on.
        location ~ ^/(v1/fleet/confirm-message-received)\z {
            proxy_pass https://$superlink/$$1;
            proxy_intercept_errors on;
            error_page 403 = @received;
        }

        location @received {
            default_type application/protobuf;
            return 200 "";
        }

        # The path is rebuilt from the match, so no spelling of it reaches another API.
        location ~ ^/(health|v1/fleet/[a-z-]+)\z {
            proxy_pass https://$superlink/$$1;
        }

        location / {
            return 403;
        }
    }
}
""")


def gateway_config(wiring: Wiring) -> str:
    import grp  # Windows lacks these two, and must get as far as being told so.
    import pwd

    local = wiring.superlink_host == LOOPBACK
    return _CONFIG.substitute(
        group=grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name if local else "nogroup",
        listen=f"{wiring.gateway_interface}:{wiring.gateway_port}",
        superlink=wiring.superlink,
        certificate=CERTIFICATE,
        key=SERVER_KEY,
        authority=AUTHORITY,
    )
