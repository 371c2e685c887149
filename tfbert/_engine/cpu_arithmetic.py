from tfbert._models.arithmetic import Arithmetic


def arithmetic_for(runtime):
    return Arithmetic()
