#include "unit.h"
#include "core/text.h"
#include "purge/pattern.h"
#include "purge/tags.h"

#include <regex.h>


static void
check_tags(const char *text, ngx_rivet_tags_e syntax, const char *expected)
{
    u_char           joined[256], *p = joined;
    ngx_str_t        tag;
    ngx_rivet_tags_t tags = { .rest = *STR(text), .syntax = syntax };

    while (ngx_rivet_tags_next(&tags, &tag)) {
        p = ngx_sprintf(p, "<%V>", &tag);
    }

    tag = (ngx_str_t){ p - joined, joined };
    CHECK_STR(tag, expected);
}


TEST(tags_are_split_and_trimmed)
{
    check_tags(" a b ,, c\t,", NGX_RIVET_TAGS_WORDS, "<a><b><c>");
    check_tags(" , ", NGX_RIVET_TAGS_WORDS, "");
    check_tags(" a b ,, c\t,", NGX_RIVET_TAGS_COMMAS, "<a b><a><b><c>");
    check_tags("a,b\tc,  d", NGX_RIVET_TAGS_SPACES, "<a,b><a><b><c><d>");
    check_tags(" a, b\r\n", NGX_RIVET_TAGS_JOINED, "<a, b><a><b>");
    check_tags(" a, b\r\n", NGX_RIVET_TAGS_ONE, "<a, b>");
}


TEST(groups_are_strings_without_their_parameters)
{
    check_tags("\"a, b\";p=\"x,\", \"\", \"c\\\"\" ,d;q", NGX_RIVET_TAGS_QUOTED,
               "<a, b><c\\\"><d>");
}


TEST(a_pattern_gives_its_tags_or_is_declined)
{
    static const char *wide[] = { ".*",   "a.*",        "a_(p|c)", "(a|b)_1",
                                  "a||b", "(a|)b",      "a[0-9]",  "a\\d",
                                  "ab?",  "(^|,)(,|$)", "a|",      "(?i)a" };

    size_t    i;
    u_char    room[64];
    ngx_str_t tags = { 0, room };

    for (i = 0; i < sizeof(wide) / sizeof(wide[0]); i++) {
        CHECK_INT(ngx_rivet_pattern_tags(STR(wide[i]), &tags), NGX_DECLINED);
    }

    CHECK_INT(ngx_rivet_pattern_tags(STR("((a)"), &tags), NGX_ERROR);
    CHECK_INT(ngx_rivet_pattern_tags(STR("a)"), &tags), NGX_ERROR);

    CHECK_INT(ngx_rivet_pattern_tags(STR("(^|,)(a\\-1|b\\|.c)(,|$)"), &tags),
              NGX_OK);
    CHECK_STR(tags, "a-1 b|.c");
}


static void
random_text(char *text, const char *bytes, size_t longest)
{
    size_t len = unit_random(longest);

    while (len--) {
        *text++ = bytes[unit_random(ngx_strlen(bytes))];
    }

    *text = '\0';
}


TEST(every_path_that_a_regex_matches_begins_with_its_prefix)
{
    char       pattern[16] = "^/", path[16] = "/";
    regex_t    regex;
    ngx_str_t  prefix;
    ngx_uint_t i, k, narrow = 0;

    for (i = 0; i < 3000; i++) {
        random_text(pattern + 2, "aaabbb//.*+?|()[]$\\", 8);

        if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
            continue;
        }

        ngx_rivet_pattern_prefix(STR(pattern), 1, &prefix);

        for (k = 0; k < 30; k++) {
            random_text(path + 1, "ab/", 6);

            if (regexec(&regex, path, 0, NULL, 0) != 0) {
                continue;
            }

            if (ngx_strncmp(path, prefix.data, prefix.len) != 0) {
                regfree(&regex);
                FAIL("%s matches %s", pattern, path);
            }

            narrow += prefix.len > 1;
        }

        regfree(&regex);
    }

    CHECK(narrow > 1000);
}
