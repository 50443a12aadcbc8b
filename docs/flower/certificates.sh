# Makes a private authority, and a SuperLink's certificate. Put in your own host name.
EC="-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365"
openssl req $EC -keyout ca.key -out ca.crt -subj /CN=ca -addext keyUsage=critical,keyCertSign
openssl req $EC -keyout link.key -out link.crt -subj /CN=link -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:fed.example.org
