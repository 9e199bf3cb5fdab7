# Is read after each of a project's Makefiles, to ask about its tests and to build what they need.

xrun_variables = TESTS XFAIL_TESTS TEST_EXTENSIONS AM_TESTS_ENVIRONMENT TESTS_ENVIRONMENT AM_TESTS_FD_REDIRECT \
	DISABLE_HARD_ERRORS AUTOMAKE SHELL EXEEXT check_PROGRAMS check_LIBRARIES check_LTLIBRARIES check_SCRIPTS check_DATA \
	$(filter %LOG_COMPILE %LOG_DRIVER %LOG_DRIVER_FLAGS %_PROGRAMS,$(.VARIABLES))

.PHONY: xrun-list xrun-support xrun-programs

xrun-list:
	$(info xrun-folder $(CURDIR))
	$(foreach name,$(xrun_variables),$(info xrun-variable $(name) $($(name))))
	$(info xrun-variable xrun_tests $(foreach test,$(TESTS),$(or $(wildcard $(test)),$(test))))
	@sed -n 's/^\(check\|check-local\|test\) *:\($$\|[^=]\).*/xrun-variable xrun_has_\1 yes/p' Makefile
	@for folder in $(SUBDIRS); do \
		[ $$folder = . ] || [ ! -f $$folder/Makefile ] || \
			$(MAKE) -s -C $$folder -f Makefile -f '$(XRUN_RULES)' xrun-list || exit; \
	done

xrun-support: $(check_LIBRARIES) $(check_LTLIBRARIES) $(check_SCRIPTS) $(check_DATA)
xrun-programs: $(check_PROGRAMS)
