//! What is particular to AWS. `integration/tests/test_aws.py` compares the credentials with boto3's.

use std::time::Duration;

use super::super::endpoints::{self, Address};
use super::super::settings::Settings;
use super::*;

/// Works out a bucket's URL, and makes no request.
fn url_of(bucket: &str, pairs: Pairs, variables: Pairs) -> Result<String> {
    let lookup =
        |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    let options = options(pairs);
    let settings = Settings::new(&options, &lookup);
    Address::new(bucket, settings.s3_endpoint()?, &settings)?.bucket_url(&settings.region()?)
}

#[test]
fn each_partition_has_its_hosts() {
    for line in include_str!("hosts.txt").lines() {
        let words = Vec::from_iter(line.split(' '));
        assert_eq!(endpoints::host(words[0], words[1], words[2] == "fips").unwrap(), words[3]);
    }
}

#[test]
fn a_bucket_is_addressed_or_refused_by_name() {
    let (china, hosted) = (("region", "cn-north-1"), ("virtual_hosted", "true"));
    let (fips, own) =
        (("AWS_USE_FIPS_ENDPOINT", "true"), ("AWS_ENDPOINT_URL", "http://localhost:1"));
    let ignore = ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true");
    let cases: [(&str, Pairs, Pairs, Result<&str, &str>); 11] = [
        ("b", &[], &[], Ok("https://s3.us-east-1.amazonaws.com/b")),
        ("b", &[china], &[], Ok("https://s3.cn-north-1.amazonaws.com.cn/b")),
        ("b", &[china, hosted], &[], Ok("https://b.s3.cn-north-1.amazonaws.com.cn")),
        ("b", &[], &[fips], Ok("https://b.s3-fips.us-east-1.amazonaws.com")),
        ("b.c", &[], &[fips], Ok("https://s3-fips.us-east-1.amazonaws.com/b.c")),
        ("b", &[], &[fips, own], Ok("http://localhost:1/b")),
        ("b", &[hosted], &[own], Ok("http://b.localhost:1")),
        ("b", &[], &[own, ignore], Ok("https://s3.us-east-1.amazonaws.com/b")),
        ("b", &[china], &[fips], Err("no FIPS endpoints")),
        ("b--use1-az4--x-s3", &[], &[], Err("S3 Express")),
        ("b", &[hosted, ("endpoint", "http://127.0.0.1:1")], &[], Err("a domain name")),
    ];
    for (bucket, pairs, variables, expected) in cases {
        match (url_of(bucket, pairs, variables), expected) {
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{error}"),
            (url, expected) => assert_eq!(url.unwrap(), expected.unwrap()),
        }
    }
}

#[tokio::test]
async fn an_opt_in_region_is_learnt_from_the_bucket() {
    let named = Reply::new(400, "").with("x-amz-bucket-region", "af-south-1");
    let (host, store) =
        replying([refusal(400, "IllegalLocationConstraintException"), named, ok("x")]).await;
    assert_eq!(read(&*store, "a").await.unwrap().unwrap(), b"x");
    let requests = host.requests();
    assert_eq!((&*requests[1].method, &*requests[1].target), ("HEAD", "/bucket"));
    assert_eq!(signer(&requests[2]).unwrap(), "ENVKEY af-south-1");
}

#[tokio::test]
async fn a_throttled_fetch_of_credentials_is_retried() {
    let json = || ok(r#"{"AccessKeyId": "ROLEKEY", "SecretAccessKey": "hush"}"#);
    let xml = ok("<AccessKeyId>ROLEKEY</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>");
    let busy = || Reply::new(429, "");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "hush\n").unwrap();
    let path = file.path().to_str().unwrap();
    for (variable, replies) in [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", vec![busy(), json()]),
        ("AWS_ENDPOINT_URL_STS", vec![refusal(400, "Throttling"), xml]),
        (
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            vec![busy(), ok("t"), busy(), ok("t"), ok("r"), json()],
        ),
    ] {
        let (issuer, host) = (Host::replying(replies).await, Host::start(|_| ok("")).await);
        let url = format!("{}/{}", issuer.url, fastrand::u64(..));
        let mut variables = vec![(variable, &*url), ("AWS_METADATA_SERVICE_TIMEOUT", "600")];
        if variable.ends_with("STS") {
            variables.extend([("AWS_WEB_IDENTITY_TOKEN_FILE", path), ("AWS_ROLE_ARN", "reader")]);
        }
        // Nothing else would repeat an upload.
        let store = open(&host.url, &[], &variables).unwrap();
        store.upload("a", Upload::new(stream::empty())).await.unwrap();
        assert_eq!(signer(&host.requests()[0]).unwrap(), "ROLEKEY us-east-1");
    }
}

#[tokio::test]
async fn an_issuers_403_does_not_pass_for_an_absent_key() {
    let host = Host::start(|_| Reply::new(403, "")).await;
    let url = format!("{}/{}", host.url, fastrand::u64(..));
    let store = open(&host.url, &[], &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url)]).unwrap();
    let error = read(&*store, "a").await.unwrap_err();
    assert!(error.to_string().contains("container's agent: HTTP 403"), "{error}");
    assert!(error.kind() == PermissionDenied && !error.is(Mark::Forbidden), "{error}");
}

#[test]
fn a_container_token_is_not_sent_far_in_the_clear() {
    for (variable, value) in [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://agent.invalid/keys"),
        ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "@agent.invalid/keys"),
    ] {
        let error = open("http://127.0.0.1:1", &[], &[(variable, value)]).unwrap_err();
        assert!(error.to_string().contains(variable), "{error}");
    }
}

#[tokio::test]
async fn an_upload_obeys_retry_after_or_fails_at_once() {
    let busy = |seconds| refusal(503, "SlowDown").with("Retry-After", seconds);
    let (host, store) = replying([busy(1), ok(""), busy(3000)]).await;
    let started = std::time::Instant::now();
    store.upload("a", Upload::new(stream::empty())).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
    let error = store.upload("a", Upload::new(stream::empty())).await.unwrap_err();
    assert!(
        error.to_string().contains("(SlowDown); the host asks for a wait of 3000 s"),
        "{error}"
    );
    assert_eq!(host.requests().len(), 3);
}

/// The requests of a put, an upload in two parts and a get.
async fn requests_with(pairs: Pairs<'_>) -> Vec<Request> {
    let done = "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>";
    let host = Host::replying([ok(""), begun(), ok(""), ok(""), ok(done), ok("")]).await;
    let store = open(&host.url, pairs, KEYS).unwrap();
    store.put("a", Put::new("123456789")).await.unwrap();
    store.upload("a", Upload::new(stream::iter([Ok(vec![0; 9 << 20].into())]))).await.unwrap();
    read(&*store, "a").await.unwrap();
    host.requests()
}

#[tokio::test]
async fn each_header_is_signed_and_goes_where_s3_takes_it() {
    let key = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";
    for (option, header, value, places) in [
        (("server_side_encryption", "AES256"), "server-side-encryption", "AES256", "xx...."),
        (("sse_kms_key_id", "alias/k"), "server-side-encryption", "aws:kms", "xx...."),
        (("sse_kms_key_id", "k"), "server-side-encryption-aws-kms-key-id", "k", "xx...."),
        (("sse_customer_key", key), "server-side-encryption-customer-key", key, "xxxx.x"),
        (("checksum_algorithm", "CRC64NVME"), "checksum-crc64nvme", "rosUhgp5mIg=", "x.xx.."),
        (("header.X-Amz-Acl", "private"), "acl", "private", "xx...."),
        (("header.x-amz-expected-bucket-owner", "1"), "expected-bucket-owner", "1", "xxxxxx"),
    ] {
        let (header, requests) =
            (format!("x-amz-{header}"), requests_with(&[option, ("header.X-Key", "hush")]).await);
        assert_eq!(requests[0].header(&header), Some(value));
        for (request, place) in requests.iter().zip(places.chars()) {
            let signed = request.header("authorization").unwrap().contains(&header);
            let due = place == 'x';
            assert_eq!(
                (request.header(&header).is_some(), signed),
                (due, due),
                "{header} {}",
                request.target
            );
            assert_eq!(request.header("x-key"), None);
        }
    }
}

#[test]
fn a_wrong_option_of_encryption_or_checksums_is_refused() {
    let cases: [(Pairs, &str); 5] = [
        (&[("server_side_encryption", "kms")], "`AES256`, `aws:kms`"),
        (&[("server_side_encryption", "AES256"), ("sse_kms_key_id", "k")], "goes with"),
        (&[("sse_customer_key", "hush")], "32 bytes"),
        (&[("checksum_algorithm", "md5")], "`crc64nvme` or `sha256`"),
        (&[("header.x-amz-checksum-crc32", "hush")], "the option `checksum_algorithm`"),
    ];
    for (pairs, words) in cases {
        let error = open("http://127.0.0.1:1", pairs, KEYS).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}
