//! TLS that trusts what the system trusts, or a file of certificates, loaded at the first handshake.
//!
//! Loading takes milliseconds, far longer than the rest of opening a store. A plain `http://` host
//! never needs it, unless it redirects.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::Verifier;

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Tls(Result<Arc<ClientConfig>>);

impl Tls {
    pub fn system() -> &'static Tls {
        static SHARED: LazyLock<Tls> = LazyLock::new(|| Tls::new(None));
        &SHARED
    }

    pub fn new(bundle: Option<PathBuf>) -> Tls {
        let installed = CryptoProvider::get_default().cloned();
        let provider = installed.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()));
        let verifier = LazyVerifier { provider: provider.clone(), bundle, loaded: OnceLock::new() };
        let builder = ClientConfig::builder_with_provider(provider);
        let configuration = builder.with_safe_default_protocol_versions().map(|builder| {
            let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
            let mut configuration = builder.with_no_client_auth();
            configuration.alpn_protocols = vec![b"http/1.1".to_vec()];
            Arc::new(configuration)
        });
        let failed = |cause| Error::new(ErrorKind::Io, cause).context("cannot set up TLS");
        Tls(configuration.map_err(failed))
    }

    pub fn configuration(&self) -> Result<Arc<ClientConfig>> {
        self.0.clone()
    }
}

#[derive(Debug)]
struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    bundle: Option<PathBuf>,
    loaded: OnceLock<Result<Roots, rustls::Error>>,
}

#[derive(Debug)]
struct Roots {
    verifier: Arc<dyn ServerCertVerifier>,
    /// The certificates of the bundle.
    listed: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn read(bundle: &Path, provider: Arc<CryptoProvider>) -> Result<Roots, rustls::Error> {
        let failed = |cause: &dyn Display| {
            rustls::Error::General(format!("the CA bundle {}: {cause}", bundle.display()))
        };
        let content = std::fs::read(bundle).map_err(|cause| failed(&cause))?;
        let listed = Vec::from_iter(CertificateDer::pem_slice_iter(&content).flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Roots { verifier: verifier.map_err(|_| failed(&"it has no PEM certificate"))?, listed })
    }
}

impl LazyVerifier {
    fn get(&self) -> Result<&Roots, rustls::Error> {
        let provider = self.provider.clone();
        let loaded = self.loaded.get_or_init(|| match &self.bundle {
            Some(bundle) => Roots::read(bundle, provider),
            None => Ok(Roots { verifier: Arc::new(Verifier::new(provider)?), listed: Vec::new() }),
        });
        loaded.as_ref().map_err(Clone::clone)
    }
}

/// Whether a certificate is refused only for its place in a chain. webpki has checked its dates by
/// then. `openssl req -x509` marks what it makes as an authority, which webpki takes from no server.
fn lacks_only_a_chain(fault: &CertificateError) -> bool {
    match fault {
        CertificateError::Other(other) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        fault => *fault == CertificateError::UnknownIssuer,
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let roots = self.get()?;
        match roots.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // As in OpenSSL, a server's own certificate is trusted if the bundle lists it.
            Err(rustls::Error::InvalidCertificate(fault))
                if lacks_only_a_chain(&fault) && roots.listed.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.get()?.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.get()?.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
