# Is read after each of a project's Makefiles, to ask about its tests and to build what they need.

xrun_variables = TESTS XFAIL_TESTS TEST_EXTENSIONS AM_TESTS_ENVIRONMENT TESTS_ENVIRONMENT AM_TESTS_FD_REDIRECT \
	DISABLE_HARD_ERRORS AUTOMAKE SHELL EXEEXT check_PROGRAMS check_LIBRARIES check_LTLIBRARIES check_SCRIPTS check_DATA \
	BUILT_SOURCES $(filter %LOG_COMPILE %LOG_DRIVER %LOG_DRIVER_FLAGS %_PROGRAMS,$(.VARIABLES))

# Picks the rules about tests from make's database. Automake's own recipes for `check` only call make again.
xrun_pick_rules = \
	/^\# Not a target/ { getline; next } \
	/^$$/ { name = "" } \
	/^(check|check-am|check-local|check-TESTS|test|[^ \t\#%]+\.log)::?( [^=]*)?$$/ { \
		name = $$1; sub(/:+$$/, "", name); $$1 = ""; print "xrun-rule " name $$0 } \
	name && /^\t[ \t]*[^ \t]/ && !/^\t\$$\(MAKE\) \$$\(AM_MAKEFLAGS\) check-(am|recursive)$$/ { \
		print "xrun-recipe " name; name = "" }

.PHONY: xrun-list xrun-nothing xrun-support xrun-programs

xrun-list:
	$(info xrun-folder $(CURDIR))
	$(foreach name,$(xrun_variables),$(info xrun-variable $(name) $($(name))))
	$(info xrun-variable xrun_tests $(foreach test,$(TESTS),$(or $(wildcard $(test)),$(test))))
	@awk "$$XRUN_PRINT_ENVIRONMENT"
	@LC_ALL=C $(MAKE) -p -f Makefile -f '$(XRUN_RULES)' xrun-nothing | awk '$(xrun_pick_rules)'
	@for folder in $(SUBDIRS); do \
		[ $$folder = . ] || [ ! -f $$folder/Makefile ] || \
			$(MAKE) -s -C $$folder -f Makefile -f '$(XRUN_RULES)' xrun-list || exit; \
	done

xrun-nothing:
xrun-support: $(check_LIBRARIES) $(check_LTLIBRARIES) $(check_SCRIPTS) $(check_DATA)
xrun-programs: $(check_PROGRAMS)
