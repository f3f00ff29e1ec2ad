//! Every request goes to a loopback endpoint, or to a loopback source of credentials.

use std::sync::Arc;

use futures::TryStreamExt;

use super::account::{Account, Address, Secret};
use crate::error::ErrorKind::*;
use crate::error::Result;
use crate::store::tests::host::{Host, Reply};
use crate::store::tests::{content, names, options, read, recursive};
use crate::store::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn lookup<'a>(variables: Pairs<'a>) -> impl Fn(&str) -> Option<String> + 'a {
    |name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
}

fn open(host: &Host, pairs: Pairs, variables: Pairs) -> Result<Arc<dyn Store>> {
    // Tokens are kept for the process by their issuer's URL, and a port may be used again.
    let issuer = format!("{}/{}", host.url, fastrand::u64(..));
    let safe = [("AZURE_POD_IDENTITY_AUTHORITY_HOST", &*issuer), ("AZURE_AUTHORITY_HOST", &issuer)];
    let options = options(&[pairs, &[("endpoint", &host.url)]].concat());
    Ok(Arc::new(super::at("box@me/a", &options, &lookup(&[variables, &safe].concat()))?.0))
}

async fn anonymous(replies: impl IntoIterator<Item = Reply>) -> (Host, Arc<dyn Store>) {
    let host = Host::replying(replies).await;
    let store = open(&host, &[("anonymous", "true")], &[]).unwrap();
    (host, store)
}

/// The account, endpoint and secret that settings come to. It makes no store.
fn account(location: &str, pairs: Pairs, variables: Pairs) -> Result<String> {
    let found = Account::find(&Address::parse(location)?, &options(pairs), &lookup(variables))?;
    let secret = match found.given_secret.or(found.ambient_secret) {
        Some(Secret::Key(text) | Secret::SasToken(text)) => text,
        None => "none".into(),
    };
    Ok(format!("{} {} {}", found.name, found.endpoint, &secret[..secret.len().min(6)]))
}

#[test]
fn the_url_beats_options_which_beat_variables() {
    let portal =
        "DefaultEndpointsProtocol=https;AccountName=env;AccountKey=k==;EndpointSuffix=x.cn";
    let string = &[("AZURE_STORAGE_CONNECTION_STRING", portal)][..];
    let pair = &[("AZURE_STORAGE_ACCOUNT", "env"), ("AZURE_STORAGE_KEY", "key")][..];
    let shared =
        [("connection_string", "BlobEndpoint=https://me.x.org;SharedAccessSignature=sig=1")];
    let emulator = [("connection_string", "UseDevelopmentStorage=true;")];
    let bare = &[("AZURE_STORAGE_ENDPOINT", "https://env-secondary.blob.core.x.us")][..];
    let both = [string[0], ("AZURE_STORAGE_ACCOUNT", "me"), ("AZURE_STORAGE_KEY", "mine")];
    let cases: [(&str, Pairs, Pairs, &str); 12] = [
        ("box@me/a", &[], bare, "me https://me.blob.core.windows.net/ none"),
        ("box@env/a", &[], bare, "env https://env-secondary.blob.core.x.us/ none"),
        ("box@me/a", &[], &both, "me https://me.blob.core.windows.net/ mine"),
        ("box/a", &[], string, "env https://env.blob.x.cn/ k=="),
        ("box/a", &[], pair, "env https://env.blob.core.windows.net/ key"),
        ("box/a", &[("sas_token", "sig=2")], pair, "env https://env.blob.core.windows.net/ sig=2"),
        ("box/a?sig=3", &[("sas_token", "sig=2")], string, "env https://env.blob.x.cn/ sig=3"),
        ("box/a", &[("account_name", "me")], string, "me https://me.blob.core.windows.net/ none"),
        ("box@me.dfs.core.x.us/a", &[], pair, "me https://me.blob.core.x.us/ none"),
        ("$web", &shared, string, "me https://me.x.org/ sig=1"),
        ("box", &[("endpoint", "http://127.0.0.1:1/me")], &[], "me http://127.0.0.1:1/me none"),
        ("box", &emulator, &[], "devstoreaccount1 http://127.0.0.1:10000/devstoreaccount1 Eby8vd"),
    ];
    for (location, pairs, variables, expected) in cases {
        assert_eq!(account(location, pairs, variables).unwrap(), expected);
    }
    let wrong: [(&str, Pairs, &str); 5] = [
        ("box/a", &[], "`account_name`"),
        ("me.blob.core.windows.net/box", &[], "az://CONTAINER/KEY"),
        ("box@me.example.org/a", &[], "az://CONTAINER/KEY"),
        ("box/a", &[("connection_string", "hush")], "AccountName"),
        ("box@other/a", &shared, "another account"),
    ];
    for (location, pairs, words) in wrong {
        let error = account(location, pairs, &[]).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn a_url_alone_leads_ambient_credentials_only_to_azure() {
    // It makes no store and asks for no token.
    let is_signed = |suffix: &str, pairs: Pairs, variables: Pairs| -> Result<bool> {
        let (location, options) = (format!("box@me.dfs.{suffix}/a"), options(pairs));
        let found = Account::find(&Address::parse(&location)?, &options, &lookup(variables))?;
        Ok(super::credentials::choose(&found, &options, &lookup(variables))?.is_some())
    };
    let identity = [("IDENTITY_ENDPOINT", "http://127.0.0.1:1"), ("IDENTITY_HEADER", "hush")];
    let sources: [Pairs; 3] =
        [&identity, &[("AZURE_STORAGE_KEY", "hush")], &[("AZURE_STORAGE_SAS_TOKEN", "sig=hush")]];
    for variables in sources {
        for own in ["core.windows.net", "Core.ChinaCloudAPI.cn", "fabric.microsoft.com"] {
            assert!(is_signed(own, &[], variables).unwrap());
        }
        for other in ["x.test", "core.windows.net.x.test", "core.windows.test"] {
            let error = is_signed(other, &[], variables).unwrap_err().to_string();
            let remedy = format!("`endpoint=https://me.blob.{other}`");
            assert!(error.contains(&remedy) && !error.contains("hush"), "{error}");
        }
        let trusted = [("endpoint", "https://me.blob.x.test")];
        assert!(is_signed("x.test", &trusted, variables).unwrap());
        assert!(is_signed("x.test", &[("sas_token", "sig=1")], variables).unwrap());
        assert!(!is_signed("x.test", &[("anonymous", "true")], variables).unwrap());
    }
}

#[tokio::test]
async fn each_identity_gets_its_token_once() {
    let host = Host::start(|request| {
        let form = String::from_utf8_lossy(&request.body);
        let token = (request.header("x-identity-header"))
            .or(request.header("metadata").filter(|_| request.target.contains("client_id=app")))
            .or(form.rsplit_once('=').map(|(_, last)| last));
        let issued =
            |token| format!(r#"{{"access_token": "{token}", "expires_on": "9999999999"}}"#);
        Reply::new(200, token.map(issued).unwrap_or_default())
    })
    .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "federated\n").unwrap();
    let agent = format!("{}/{}", host.url, fastrand::u64(..));
    let app = [("AZURE_CLIENT_ID", "app"), ("AZURE_TENANT_ID", "lab")];
    let cases: [(Pairs, &str); 4] = [
        (&[("AZURE_CLIENT_SECRET", "secret")], "secret"),
        (&[("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap())], "federated"),
        (&[("IDENTITY_ENDPOINT", &agent), ("IDENTITY_HEADER", "service")], "service"),
        (&[], "true"),
    ];
    for (variables, token) in cases {
        let store = open(&host, &[], &[variables, &app].concat()).unwrap();
        futures::future::try_join(read(&*store, "a"), read(&*store, "b")).await.unwrap();
        let last = host.requests().pop().unwrap();
        assert_eq!(last.header("authorization").unwrap(), format!("Bearer {token}"));
    }
    assert_eq!(host.requests().len(), 3 * cases.len());
    assert!(host.requests()[0].target.ends_with("/lab/oauth2/v2.0/token"));
}

#[tokio::test]
async fn absent_or_unusable_credentials_name_a_remedy_and_no_secret() {
    let host = Host::start(|_| Reply::new(400, "hush")).await;
    let app = [("AZURE_CLIENT_SECRET", "hush"), ("AZURE_CLIENT_ID", "a"), ("AZURE_TENANT_ID", "t")];
    let cases: [(Pairs, Pairs, &str); 5] = [
        (&[], &[], "`anonymous=true`"),
        (&[], &app, "check the credentials"),
        (&[], &app[..1], "AZURE_TENANT_ID"),
        (&[("account_key", "hush!")], &[], "base64"),
        (&[("sas_token", "hush")], &[], "sig="),
    ];
    for (pairs, variables, words) in cases {
        let outcome = async { read(&*open(&host, pairs, variables)?, "a").await };
        let error = outcome.await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn only_a_missing_blob_is_absent_and_only_a_race_is_a_conflict() {
    for (status, code, kind) in [
        (404, "BlobNotFound", None),
        (404, "ContainerNotFound", Some(InvalidInput)),
        (404, "ResourceNotFound", Some(PermissionDenied)),
        (409, "PublicAccessNotPermitted", Some(PermissionDenied)),
        (409, "BlobAlreadyExists", Some(Conflict)),
        (409, "DirectoryIsNotEmpty", Some(Conflict)),
        (409, "BlobArchived", Some(Io)),
        (412, "LeaseIdMissing", Some(Io)),
        (503, "ServerBusy", Some(Unavailable)),
    ] {
        let (_host, store) =
            anonymous([Reply::new(status, "").with("x-ms-error-code", code)]).await;
        assert_eq!(
            read(&*store, "a").await.map_err(|error| error.kind()),
            kind.map_or(Ok(None), Err)
        );
    }
}

#[tokio::test]
async fn the_end_of_a_blob_is_found_although_it_grows() {
    let piece = |span, body| {
        Reply::new(206, body).with("Content-Range", format!("bytes {span}")).with("ETag", span)
    };
    let replies = [piece("0-0/5", "a"), piece("3-4/7", "de"), piece("5-6/7", "fg")];
    let (host, store) = anonymous(replies).await;
    let end = store.get("a", Get { range: ByteRange::Suffix(2), ..Get::default() }).await;
    assert_eq!(content(end.unwrap().unwrap()).await.unwrap(), b"fg");
    let asked = host.requests().into_iter().map(|sent| sent.header("range").unwrap().to_owned());
    assert_eq!(Vec::from_iter(asked), ["bytes=0-0", "bytes=3-4", "bytes=5-6"]);
}

#[tokio::test]
async fn a_directory_is_no_object_but_goes_with_its_folder() {
    let blob = |name, properties, metadata| {
        let properties = format!("<Content-Length>0</Content-Length>{properties}");
        format!("<Blob><Name>{name}</Name><Properties>{properties}</Properties>{metadata}</Blob>")
    };
    let blobs = [
        blob("a/c", "<ResourceType>directory</ResourceType>", ""),
        blob("a/c/0", "", "<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>"),
        blob("a/c/0/0", "<ResourceType>file</ResourceType>", "<Metadata />"),
    ];
    let page = format!(
        "\u{feff}<EnumerationResults><Blobs>{}</Blobs><NextMarker /></EnumerationResults>",
        blobs.concat()
    );
    let directory = Reply::new(200, "").with("x-ms-resource-type", "directory");
    let (_host, store) =
        anonymous([directory, Reply::new(200, &page), Reply::new(200, &page)]).await;
    assert_eq!(read(&*store, "a/c").await.unwrap(), None);
    assert_eq!(names(&*store, "a", recursive()).await, ["c/0/0"]);
    let doomed = store.list("a", List { for_removal: true, ..recursive() });
    assert_eq!(doomed.try_collect::<Vec<_>>().await.unwrap().len(), 3);
}
