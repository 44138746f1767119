#include "store/credentials/keys.h"
#include "unit.h"


#define PAIR "aws_access_key_id = id\naws_secret_access_key = a/b#c=\n"


static ngx_rivet_keys_t keys;


static void
check_keys(const char *error, const char *token, time_t expires)
{
    if (error) {
        FAIL("%s", error);
    }

    CHECK_STR(*STR((char *) keys.id), "id");
    CHECK_STR(*STR((char *) keys.secret), "a/b#c=");
    CHECK_STR(*STR((char *) keys.token), token);
    CHECK_INT(keys.expires, expires);
}


static const char *
read_profile(const char *text)
{
    return ngx_rivet_keys_from_profile(&keys, STR(text), STR("default"));
}


static void
check_refused(const char *error, const char *words)
{
    if (error == NULL || strstr(error, words) == NULL) {
        FAIL("expected \"%s\", got \"%s\"", words, error ? error : "no error");
    }

    check_keys(NULL, "", 0);
}


TEST(a_shared_file_reads_the_same_however_it_was_saved)
{
    static const char *files[] = {
        "[default]\n" PAIR,
        "[default]\raws_access_key_id = id\raws_secret_access_key = a/b#c=\r",
        "\xef\xbb\xbf[default]\r\naws_access_key_id = id\r\n"
        "aws_secret_access_key = a/b#c=",
        "\n [ default ] # main\n\tAWS_ACCESS_KEY_ID=id \n\n"
        "aws_secret_access_key\t=\t\"a/b#c=\" ; new\n",
        "[default]\n" PAIR "# aws_access_key_id = old\n;[other]\nregion = x\n",
        "aws_session_token = t\n[default2]\naws_session_token = t\n"
        "[default]\n" PAIR "[Default]\naws_access_key_id = other\n",
        "[default]\naws_access_key_id = old\n[other]\n[default]\n" PAIR,
        NULL
    };

    const char **file;

    for (file = files; *file; file++) {
        ngx_memzero(&keys, sizeof(keys));
        check_keys(read_profile(*file), "", 0);
    }

    check_keys(read_profile("[default]\n" PAIR "aws_session_token=t"), "t", 0);
}


TEST(a_broken_file_names_its_fault_and_leaves_the_keys)
{
    ngx_str_t wide = ngx_string("\xff\xfe[\0d\0");

    check_keys(read_profile("[default]\n" PAIR), "", 0);

    check_refused(read_profile(""), "no such profile");
    check_refused(read_profile("[other]\n" PAIR), "no such profile");
    check_refused(read_profile("[default]\nrole_arn = x"), "ID is missing");
    check_refused(read_profile("[default]\naws_access_key_id = x"),
                  "secret access key is missing");
    check_refused(read_profile("[default]\n" PAIR "aws_session_token = a\tb"),
                  "not printable");
    check_refused(ngx_rivet_keys_from_profile(&keys, &wide, STR("d")), "UTF-8");
}


TEST(keys_fit_their_limits_and_no_more)
{
    static u_char text[NGX_RIVET_TOKEN_MAX + 1];

    ngx_str_t key = { NGX_RIVET_SECRET_MAX, text }, longer = key;
    ngx_str_t token = { NGX_RIVET_TOKEN_MAX, text };

    ngx_memset(text, 'k', sizeof(text));
    longer.len++;

    CHECK(ngx_rivet_keys_set(&keys, key, key, token) == NULL);
    CHECK_INT(ngx_strlen(keys.token), NGX_RIVET_TOKEN_MAX);

    CHECK(ngx_rivet_keys_set(&keys, longer, key, token) != NULL);
    CHECK(ngx_rivet_keys_set(&keys, key, longer, token) != NULL);

    token.len++;
    CHECK(ngx_rivet_keys_set(&keys, key, key, token) != NULL);
}


TEST(services_give_keys_that_expire)
{
    const char *json = "{\"Code\": \"Success\", \"AccessKeyId\": \"id\", "
                       "\"SecretAccessKey\": \"a\\/b#c=\", \"Token\": \"t\", "
                       "\"Expiration\": \"2024-02-29T23:59:59Z\"}";
    const char *xml = "<R><Credentials><SessionToken>\n  u\n</SessionToken>"
                      "<AccessKeyId>id</AccessKeyId><SecretAccessKey>a/b#c="
                      "</SecretAccessKey><Expiration>2024-03-01T00:00:00Z"
                      "</Expiration></Credentials></R>";

    check_keys(ngx_rivet_keys_from_json(&keys, STR(json), pool), "t",
               1709251199);
    check_keys(ngx_rivet_keys_from_xml(&keys, STR(xml), pool), "u", 1709251200);
    check_keys(read_profile("[default]\n" PAIR), "", 0);

    check_refused(ngx_rivet_keys_from_json(&keys, STR(xml), pool), "not JSON");
    check_refused(ngx_rivet_keys_from_xml(&keys, STR(json), pool), "not XML");
    check_refused(ngx_rivet_keys_from_json(&keys, STR("[]"), pool), "missing");
    check_refused(ngx_rivet_keys_from_json(
                      &keys, STR("{\"Expiration\": \"soon\"}"), pool),
                  "not a time");
}
