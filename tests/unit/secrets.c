/* Which parts of a command line are masked. In the cases, a tab parts the arguments, and the
 * secrets stand between < and >. */
#include "lib/base/secrets/mask.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST = 512 };

static void mask_line(const char *line, char out[LONGEST])
{
    mp_secret_masker masker = {0};
    for (const char *at = line;; at++) {
        size_t size = strcspn(at, "\t");
        /* A block of the exact size, so that a sanitizer sees any step outside it. */
        char *argument = strndup(at, size);
        mp_mask_secrets(&masker, argument);
        ck_assert_uint_le(strlen(argument), size);
        out = stpcpy(out, argument);
        free(argument);
        at += size;
        if (!*at)
            return;
        *out++ = '\t';
    }
}

static void expect(const char *marked)
{
    char given[LONGEST], wanted[LONGEST], once[LONGEST], twice[LONGEST];
    char *g = given, *w = wanted;
    for (bool hidden = false; *marked; marked++) {
        if (*marked == '<')
            w = stpcpy(w, "***");
        if (*marked == '<' || *marked == '>') {
            hidden = *marked == '<';
            continue;
        }
        *g++ = *marked;
        if (!hidden)
            *w++ = *marked;
    }
    *g = *w = 0;
    mask_line(given, once);
    ck_assert_str_eq(once, wanted);
    mask_line(once, twice);
    ck_assert_str_eq(twice, wanted);
}

#define EXPECT_ALL(...)                                           \
    do {                                                          \
        static const char *const cases[] = {__VA_ARGS__};         \
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) \
            expect(cases[i]);                                     \
    } while (0)

START_TEST(values_of_options_and_variables_are_masked)
{
    EXPECT_ALL(
        "app\t--password=<two words; 'and' more>\t--port=80", "app\t--password\t<two words>\tfile",
        "app\t-password\t<-dashed>", "app\t--api-key=<abcd>\t--apiKey\t<abcd>\t--hf_token\t<abcd>",
        "env\tTOKEN=<abcd>\tPGPASSWORD=<abcd>\tDB_PASS=<abcd>\tSTRIPE_KEY=<abcd>\tapp",
        "env\tAWS_SECRET_ACCESS_KEY=<ab/cd+e=>\tSECRET_KEY_BASE=<abcd>\tTOKEN_2=<abcd>",
        "java\t-Dx.password=<abcd>\t-Djavax.net.ssl.keyStorePassword=<abcd>\t-Dpass=<abcd>",
        "docker\trun\t--env=CLIENT_SECRET=<ab cd>\t-e\tMYSQL_PWD=<abcd>\timage",
        "app\t--new-password\t<abcd>\t--requirepass\t<abcd>", "app\t--password\t--token\t<abcd>");
}
END_TEST

START_TEST(a_value_in_a_list_ends_at_the_next_pair)
{
    EXPECT_ALL("mount\t-o\tuser=me,password=<abcd>,uid=7", "app\tServer=db;Pwd=<ab cd>;Port=1",
               "app\thttps://host/path?access_token=<abcd>&page=2&api_key=<abcd>",
               "psql\thost=db password=<abcd> user=me", "psql\thost=db password=<'ab cd'> user=me",
               "app\t{\"user\": \"me\", \"password\": <\"ab\\\"cd\">, \"port\": 1}",
               "app\t{\"token\":<\"abcd\">}");
}
END_TEST

START_TEST(headers_are_masked)
{
    EXPECT_ALL("curl\t-H\tAuthorization: Bearer <ab.cd>\thttp://host",
               "curl\t--header=X-Api-Key:<abcd>\t-H\tCookie: <a=1; b=2>",
               "curl\t-H\tx-api-key:<abcd>", "curl\t-H\tAuthorization:\tBasic\t<abcd>\thttp://host",
               "git\t-c\thttp.extraheader=AUTHORIZATION: basic <abcd>\tfetch");
}
END_TEST

START_TEST(scripts_keep_all_but_their_secrets)
{
    EXPECT_ALL("sh\t-c\tTOKEN=<abcd> ./app --password <'ab cd'> --port 80; echo done",
               "bash\t-lc\texport API_KEY=<\"ab cd\"ef>; ./app --secret=<ab\\ cd>|cat",
               "sh\t-c\tcurl -H \"Authorization: Bearer <ab cd>\" -H 'Accept: text/html' url",
               "sh\t-c\tssh host \"app --token=<abcd>\" && app '--password=<ab cd>' file",
               "sh\t-c\t# don't\napp --password=<'ab cd'> file",
               "sh\t-c\tapp --password \\\n  <abcd> file",
               "python\t-c\tconnect(password=<'ab cd'>, port=1); token = <\"abcd\">",
               "python\t-c\trun(['app', '--password', <'abcd'>, 'file'])",
               "worker: app --token <abcd> [idle]");
}
END_TEST

START_TEST(passwords_in_urls_are_masked)
{
    EXPECT_ALL("app\tpostgres://me:<abcd>@db:5432/shop", "app\t--url=redis://:<abcd>@cache",
               "app\tamqp://me:<a@b:c>@host/x@y", "app\ts3://id:<ab/cd+#?>@bucket",
               "app\tdb://me:<1234>@host", "app\thttps://<ghp_0123456789abcdefghij>@host/repo",
               "app\tsmtp://me@example.org:<abcd>@host",
               "sh\t-c\tapp 'http://a:<abcd>@one' http://b:<efgh>@two,http://c:<ijkl>@three");
}
END_TEST

START_TEST(known_programs_have_short_options_masked)
{
    EXPECT_ALL("/usr/bin/mysql\t-uroot\t-p<abcd>\tshop", "mysql\t-p\tshop",
               "sshpass\t-p\t<abcd>\tssh\t-p\t2222\thost", "curl\t--user\t<me:abcd>\turl",
               "sh\t-c\tcurl -u <me:abcd> url | sort -u file", "sh\t-c\tcurl url | sort -u file",
               "sh\t-c\tcurl url && sort -u file", "redis-cli\t-a\t<abcd>\tping",
               "app\t--db\tmysql\t-port\t3306");
}
END_TEST

START_TEST(harmless_arguments_stay)
{
    EXPECT_ALL("llm\t--max-tokens=512\t--tokenizer\tgpt2\t--max_new_tokens\t64\t--eos-token=END",
               "app\t--password-file\t/run/pw\t--token-path=/t\t--secret-name\tdb",
               "app\t--no-password\tshop\t--password-stdin\tregistry\t--ask-pass\tplay.yml",
               "psql\t--password\t-h\tdb", "sort\t--key=2,3\t--sort-key\tname\tCACHE_KEY=abcd",
               "ffmpeg\t-pass\t2\t--bypass\tcache\t--passes=inline\t--auth=none",
               "env\tPWD=/home/me\tOLDPWD=/tmp\tTOKENIZERS_PARALLELISM=false\tMONKEY=george",
               "docker\trun\t--user\t1000:1000\t-p\t80:80\tvault-token:latest",
               "app\thttp://host:8080/a@b\tssh://git@host:22/x\thttp://[::1]:80/@me",
               "grep\tpassword\t/etc/passwd\tToken::parse\t--author\tme",
               "python\t-c\tif token == 'x' or token=='y': pass");
}
END_TEST

START_TEST(every_prefix_of_a_script_is_safe_to_mask)
{
    const char script[] = "curl -u 'a\\'b' -H \"Authorization: Bearer\" x://u:p@h?token=\\ "
                          "{\\\"secret\\\": \"a\"} ['--pw', \"b\"] --token \\\n pass=";
    for (size_t start = 0; start < sizeof script; start++)
        for (size_t size = 0; start + size < sizeof script; size++) {
            char *part = strndup(script + start, size), out[LONGEST];
            mask_line(part, out);
            free(part);
        }
}
END_TEST

SUITE("secrets", values_of_options_and_variables_are_masked,
      a_value_in_a_list_ends_at_the_next_pair, headers_are_masked,
      scripts_keep_all_but_their_secrets, passwords_in_urls_are_masked,
      known_programs_have_short_options_masked, harmless_arguments_stay,
      every_prefix_of_a_script_is_safe_to_mask)
